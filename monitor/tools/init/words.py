"""The words by which people name each field, the surest first."""

TIME = ("ts", "timestamp", "time", "datetime", "date", "at", "epoch", "when", "day")
ID = ("id", "uuid", "guid", "key", "ref", "no", "number")
USER = ("user", "customer", "account", "visitor")
LABEL = (
    "label",
    "labels",
    "actual",
    "truth",
    "true",
    "gt",
    "target",
    "outcome",
    "observed",
    "obs",
    "gold",
    "rating",
    "nps",
)
RATING = ("rating", "nps", "stars", "star", "thumbs", "thumb", "csat", "feedback", "vote", "liked", "helpful")
MAYBE_LABEL = ("y", "reference", "result", "is", "real", "final", "class")
PREDICTION = (
    "prediction",
    "predictions",
    "predicted",
    "predict",
    "pred",
    "yhat",
    "hat",
    "forecast",
    "estimate",
)
MAYBE_PREDICTION = (
    "estimated",
    "expected",
    "eta",
    "hypothesis",
    "cluster",
    "recommended",
    "recommendations",
    "output",
)
SCORE = ("score", "scores", "probability", "probabilities", "proba", "probs", "prob", "p", "pd", "confidence")
# A name that ends in one of these tells of a field, and is not that field: label_source, score_threshold.
ABOUT = ("source", "by", "method", "reason", "comment", "threshold", "cutoff", "latency", "ms")
BOUND = ("lower", "upper", "lo", "hi", "std")
SEGMENT = ("country", "region", "market", "device", "platform", "channel", "segment", "type", "category")
INPUT = ("feature", "features", "feat", "input", "inputs")
OUTPUT = (
    *("output", "outputs", "logit", "logits", "proba", "probs", "decision", "shap"),
    *("threshold", "cutoff", "latency", "lower", "upper"),
)
# These count as a name's last word.
ERROR = ("error", "err", "residual", "correct")
CALENDAR = ("ts", "date", "dt", "hour", "day", "weekday", "dow", "week", "month", "quarter", "season")
CODE = (
    *("zip", "zipcode", "postcode", "plz", "code", "mcc", "sku", "class", "group", "status", "state"),
    *("store", "shop", "branch", "zone", "district", "currency", *SEGMENT),
)
AMOUNT = (
    *("n", "num", "number", "count", "total", "amount", "value", "price", "income", "quantity", "qty"),
    *("age", "length", "size", "duration", "tenure", "years", "months", "days", "hours", "minutes"),
)
ANSWER = (*SCORE, *PREDICTION, *MAYBE_PREDICTION, "outputs", "response")
ANSWERED = ("response", "200", "success")  # how the type or the status of a record with an answer ends
REQUEST = (*INPUT, "request", "instances")
PLACE = ("row", "index", "idx", "position", "pos", "place", "instance", "i", "seq", "offset")
CUTOFF = ("cutoff", "origin", "issued", "issue", "made", "run", "created", "forecast", "as")
RIVAL = ("model", "version", "method", "algorithm")
HORIZON = ("horizon", "h", "lead", "ahead", "step")
MERIT = ("judge", "score", "rating", "quality", "correct", "passed", "helpful", "relevance", "faithfulness")
HARM = (
    "latency",
    "cost",
    "ms",
    "seconds",
    "duration",
    "error",
    "refused",
    "toxic",
    "toxicity",
    "hallucination",
)
MEASURE = ("judge", "latency", "tokens", "cost")
