"""The tasks, one file each."""

from monitor.tasks.binary import Binary
from monitor.tasks.multiclass import Multiclass
from monitor.tasks.regression import Regression
from monitor.tasks.task import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (Binary, Multiclass, Regression)}
