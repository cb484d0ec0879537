"""The tasks, one file each."""

from monitor.tasks.binary import Binary
from monitor.tasks.clustering import Clustering
from monitor.tasks.detection import Detection
from monitor.tasks.feedback import Feedback
from monitor.tasks.multiclass import Multiclass
from monitor.tasks.multilabel import Multilabel
from monitor.tasks.ranking import Ranking
from monitor.tasks.regression import Regression
from monitor.tasks.signals import Signals
from monitor.tasks.task import Task
from monitor.tasks.transcription import Transcription

__all__ = ["TASKS", "Task"]

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (
        Binary,
        Multiclass,
        Multilabel,
        Regression,
        Ranking,
        Detection,
        Clustering,
        Transcription,
        Feedback,
        Signals,
    )
}
