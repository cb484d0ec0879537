"""The `checks` setting, and the checks that a model has by default."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, model_validator

from monitor.analysis import catalog
from monitor.base.errors import suggest
from monitor.base.settings import Duration, SettingError, Settings, listed
from monitor.base.values import Text, one_truth
from monitor.engine import segments
from monitor.engine.segments import VERSION
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import View, Window
from monitor.tasks.binary import Binary
from monitor.tasks.metric import Metric

Rule = Literal["min", "max", "max_drop", "max_rise", "drift", "quiet"]
Severity = Literal["warning", "critical"]

MIN_LABELLED = 30
CONFIDENCE = 0.999
DRIFT_BOUND = 0.1  # of a PSI
DRIFT_CONFIDENCE = 0.9999  # windows overlap, so a day brings several chances of a false alarm

_RULES: tuple[Rule, ...] = ("min", "max", "max_drop", "max_rise")
_DEFAULT_NAMES = ("quality_drop", "prediction_drift", "feed_quiet")


def tolerance(metric: Metric) -> tuple[float, bool]:
    """How much worse a model may get by default, and whether that is a share of its earlier value."""
    if metric.unit == "target" or metric.name == "mse":
        return 0.02 if metric.better == "higher" else 0.1, True
    return 0.02, False


class CheckSettings(Settings):
    metric: str
    min: float | None = None
    max: float | None = None
    max_drop: NonNegativeFloat | None = None
    max_rise: NonNegativeFloat | None = None
    against: Literal["reference", "baseline"] = "reference"
    name: Text | None = None
    window: Duration | None = None
    view: Literal["recent", "arrived", "settled", "nowcast"] | None = None
    dimension: Annotated[str, BeforeValidator(segments.named)] = "all"
    class_: Text | None = Field(None, alias="class")
    feature: Text | None = None
    severity: Severity = "warning"
    min_labelled: NonNegativeInt | None = None
    confidence: float = Field(CONFIDENCE, ge=0.5, le=1 - 1e-12)


@dataclass(frozen=True)
class Check:
    """A check with every choice made."""

    name: str
    metrics: tuple[Metric, ...]  # the first that has a value is judged
    rule: Rule
    bound: float
    view: View
    window: str
    dimension: str = "all"
    class_: str | None = None
    severity: Severity = "warning"
    min_labelled: int = MIN_LABELLED
    confidence: float = CONFIDENCE
    relative: bool = False  # whether the bound is a share of the reference's value
    configured: bool = False  # only these set the exit status
    fallback: View | None = None  # judged too, wherever `view` does not fail
    features: tuple[str, ...] = ()  # all the model's, for a check that names none
    baseline: str | None = None  # for `max_drop` and `max_rise`: the segment that stands in for the reference

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes or the features that it judges."""
        return self.features if self.class_ is None else (self.class_,)

    @property
    def compares(self) -> bool:
        """Whether it rests on the reference."""
        if self.rule not in ("min", "max"):
            return not self.baseline
        return self.metrics[0] in catalog.FEATURE_DISTANCES or self.metrics[0].name.endswith(
            catalog.DISTANCE_ENDINGS
        )


class AnalysisSettings(EngineSettings):
    checks: Annotated[tuple[CheckSettings, ...], BeforeValidator(listed)] = ()
    default_checks: bool = True

    @model_validator(mode="after")
    def _checks_resolve(self) -> Self:
        if not self.shown_views:
            raise SettingError("views", problem=f"a {self.task.name} model has none of these views")
        self.all_checks  # noqa: B018
        return self

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return catalog.of_model(self)

    def with_views(self, views: tuple[View, ...]) -> Self:
        narrowed = self.but(views=views)
        narrowed.all_checks  # noqa: B018
        return narrowed

    @property
    def shown_views(self) -> list[View]:
        views: list[View] = [view for view in ("recent", "arrived", "settled") if view in self.views]
        return [*views, "nowcast"] if self.classifier else views

    def shows(self, view: View, metric: Metric) -> bool:
        if catalog.is_compared(metric):
            own = self.metrics[metric.compares or self.task.headlines[0]]
            return self.shows(view, own) and (view != "nowcast" or metric != catalog.PAIRED)
        if metric in catalog.FEEDS:
            return view == "recent"
        if metric.name in catalog.OF_FEATURES:
            return view in ("recent", "settled")
        if view == "nowcast":
            return metric in catalog.of_nowcast(self.task)
        # Until the wait is over, silence means nothing, and the labels so far are all of one kind.
        return view == "settled" or self.default is None or not metric.labels or metric in catalog.COMMON

    def views_of(self, metric: Metric) -> list[View]:
        return [view for view in self.shown_views if self.shows(view, metric)]

    def soonest(self, metric: Metric) -> View:
        """Of the model's views that count what has happened, the one in which a change shows first."""
        order: tuple[View, ...] = ("arrived", "recent") if metric.labels else ("recent", "arrived")
        return next((view for view in order if view in self.views_of(metric)), "settled")

    def dimensions_of(self, metric: Metric) -> list[str]:
        if catalog.is_compared(metric):
            return self.by_version if metric == catalog.PAIRED else self.compared
        is_whole = metric in catalog.FEEDS or metric.name in catalog.OF_FEATURES
        return ["all"] if is_whole else ["all", *self.dimensions]

    def between_versions(self, check: Check) -> bool:
        return check.dimension in self.by_version and any(map(catalog.is_compared, check.metrics))

    def window_of(self, check: Check) -> Window:
        return next(each for each in self.windows if each.name == check.window)

    @cached_property
    def all_checks(self) -> tuple[Check, ...]:
        checks: dict[str, Check] = {}
        taken = {*_DEFAULT_NAMES, *["feature_drift"] * bool(self.features)} if self.default_checks else set()
        for place, given in enumerate(self.checks):
            try:
                check = self._resolved(given, taken)
            except SettingError as error:
                raise SettingError("checks", place, *error.path, problem=str(error)) from None
            checks[check.name] = check
            taken.add(check.name)
        return *checks.values(), *(self._defaults() if self.default_checks else ())

    def _resolved(self, given: CheckSettings, taken: set[str]) -> Check:
        rules = [rule for rule in _RULES if getattr(given, rule) is not None]
        if len(rules) != 1:
            raise SettingError(problem="give one of min, max, max_drop and max_rise")
        [rule] = rules
        metric = self._metric(given, rule)
        windows = {each.size: each.name for each in self.windows}
        if given.window is not None and given.window not in windows:
            raise SettingError(
                "window", problem=f"the model has no such window. {suggest('', windows.values())}"
            )
        of_features = metric.name in catalog.OF_FEATURES
        if of_features and given.dimension != "all":
            raise SettingError(
                "dimension", problem=f"{metric.name} is measured for the whole population only"
            )
        if catalog.is_compared(metric):
            given = given.model_copy(update={"dimension": self._compared_in(given.dimension)})
        dimensions = self.dimensions_of(metric)
        if given.dimension not in dimensions:
            problem = (
                f"{metric.name} has no dimension {given.dimension!r}. {suggest(given.dimension, dimensions)}"
            )
            raise SettingError("dimension", problem=problem)
        if given.name in taken:
            raise SettingError("name", problem=f"another check is called {given.name!r}")
        parts = [
            given.metric,
            given.class_ or given.feature,
            rule,
            None if given.dimension == "all" else given.dimension,
        ]
        name = stem = "_".join(filter(None, parts))
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}_{number}"
        judges_quality = metric.labels and metric.unit != "count" and metric.name != "label_coverage"
        judges_quality |= bool(metric.compares)
        on_a_difference = metric.compares and rule in ("max_drop", "max_rise")
        class_ = self._feature(given) if of_features else self._class(metric, given)
        return Check(
            name=given.name or name,
            metrics=(metric,),
            rule=rule,
            bound=getattr(given, rule),
            view=self._view(metric, given.view),
            window=windows[given.window or self.longest.size],
            dimension=given.dimension,
            class_=class_,
            severity=given.severity,
            min_labelled=MIN_LABELLED * judges_quality if given.min_labelled is None else given.min_labelled,
            confidence=given.confidence,
            configured=True,
            features=self.feature_names if of_features and class_ is None else (),
            baseline=self._baseline_in(given.dimension) if on_a_difference else None,
        )

    def _compared_in(self, dimension: str) -> str:
        """With a baseline version, `country` stands for the versions within each country."""
        if dimension != "all":
            return (
                dimension if dimension in self.compared or not self.by_version else f"{VERSION},{dimension}"
            )
        if len(self.baselines) > 1:
            raise SettingError(
                "dimension", problem=f"name one that has a baseline. {suggest('', self.compared)}"
            )
        return next(iter(self.baselines))

    def _baseline_in(self, dimension: str) -> str:
        name = dimension if dimension in self.baselines else VERSION
        return f"{name} = {self.baselines[name]}"

    def _metric(self, given: CheckSettings, rule: Rule) -> Metric:
        if given.metric in catalog.OF_FEATURES and not self.features:
            raise SettingError(
                "metric", problem=f"{given.metric} needs the model's inputs. Name them in `features`"
            )
        if not self.baselines and (
            given.against == "baseline" or given.metric.endswith(("_difference", "_relative"))
        ):
            raise SettingError(problem="it needs a baseline. Name one, as in `baselines: {version: v1}`")
        if (metric := self.metrics.get(given.metric)) is None:
            problem = f"a {self.task.name} model has no metric {given.metric!r}."
            raise SettingError("metric", problem=f"{problem} {suggest(given.metric, self.metrics)}")
        if metric.classes == 2:
            raise SettingError(
                "metric", problem=f"{metric.name} cannot be checked. Check a class's recall instead"
            )
        if given.against == "baseline" or metric.compares:
            return self._against_baseline(metric, rule, given.against == "baseline")
        comparable = metric in catalog.of_span(self) and (metric.interval or metric.unit == "fraction")
        if rule in ("max_drop", "max_rise") and not comparable:
            problem = f"{metric.name} cannot be compared with the reference. Give it a min or a max"
            raise SettingError(rule, problem=problem)
        return metric

    def _against_baseline(self, metric: Metric, rule: Rule, is_asked: bool) -> Metric:
        if (own := self.metrics[metric.compares or metric.name]) not in catalog.comparable(self.task):
            raise SettingError("against", problem=f"{own.name} cannot be compared with a baseline")
        difference, relative = catalog.comparisons(own)
        if rule in ("min", "max"):
            if not metric.compares:
                problem = f"it goes with max_drop or max_rise. Or check {relative.name}"
                raise SettingError("against", problem=problem)
            return metric
        if metric == relative or not is_asked:
            problem = f"give {metric.name} a min or a max, or write `metric: {own.name}, against: baseline`"
            raise SettingError(rule, problem=problem)
        return difference

    def _feature(self, given: CheckSettings) -> str | None:
        if given.class_ is not None and given.feature is not None:
            raise SettingError(problem="give `feature` or `class`, and not both")
        key, name = ("class", given.class_) if given.feature is None else ("feature", given.feature)
        if name is not None and name not in self.feature_names:
            raise SettingError(
                key, problem=f"there is no feature {name!r}. {suggest(name, self.feature_names)}"
            )
        return name

    def _class(self, metric: Metric, given: CheckSettings) -> str | None:
        if given.feature is not None:
            raise SettingError("feature", problem=f"{metric.name} has no value for each feature")
        name = given.class_
        if metric.classes and name is None and metric.compares and isinstance(self.task, Binary):
            return self.task.class_names[1]
        if metric.classes and name is None:
            raise SettingError(problem=f"{metric.name} has a value for each class: name one with `class`")
        if name is None:
            return None
        if not metric.classes:
            raise SettingError("class", problem=f"{metric.name} has no value for each class")
        known = self.task.class_names
        if known is None or name in known:
            return name
        for each in known:
            if one_truth(name) is not None and one_truth(name) == one_truth(each):
                return each
        raise SettingError("class", problem=f"there is no class {name!r}. {suggest(name, known)}")

    def _view(self, metric: Metric, given: View | None = None) -> View:
        possible = self.views_of(metric)
        if not possible or (given and given not in possible):
            where = f"only in {', '.join(possible)}" if possible else "in none of the model's views"
            raise SettingError("view", problem=f"{metric.name} is {where}")
        preferred: tuple[View, ...] = ("arrived", "settled", "recent")
        if not metric.labels or metric.name == "label_coverage":
            preferred = ("recent", "settled", "arrived")
        if metric.labels and self.default is not None:
            preferred = ("settled", *preferred)
        return given or next(view for view in (*preferred, *possible) if view in possible)

    def _defaults(self) -> list[Check]:
        window, checks = self.longest.name, []
        headlines = tuple(self.metrics[name] for name in self.task.headlines)
        if any(self.shows(view, headlines[0]) for view in self.shown_views):
            rule: Rule = "max_rise" if headlines[0].better == "lower" else "max_drop"
            (bound, scaled), view = tolerance(headlines[0]), self._view(headlines[0])
            check = Check("quality_drop", headlines, rule, bound, view, window, relative=scaled)
            if self.classifier and self.default is not None:
                check = replace(check, view="nowcast", fallback="settled")
            checks.append(check)
        drifts = tuple(
            self.metrics[f"{each.name}_psi"] for each in self.task.distributions if not each.labels
        )
        of_features = (self.metrics["feature_psi"],) if self.features else ()
        for name, metrics in {"prediction_drift": drifts, "feature_drift": of_features}.items():
            if metrics and any(self.shows(view, metrics[0]) for view in self.shown_views):
                check = Check(name, metrics, "drift", DRIFT_BOUND, self._view(metrics[0]), window)
                features = self.feature_names if metrics is of_features else ()
                checks.append(replace(check, confidence=DRIFT_CONFIDENCE, features=features))
        return [*checks, Check("feed_quiet", (), "quiet", 0, self.shown_views[0], window)]
