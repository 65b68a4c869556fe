"""Each metric's plain name, and a line that explains it. A user's own metric goes by the name that it was given."""

from typing import NamedTuple

from drift_tasks.alerts.digest import listing
from drift_tasks.config.parts import PERFORMANCE
from drift_tasks.history.rollup import MULTIVARIATE


class Entry(NamedTuple):
    title: str
    meaning: str = ""


_METRICS = {
    "kolmogorov_smirnov": Entry(
        "Distribution shift (KS)", "The largest gap between this distribution and the reference's, from 0 to 1."
    ),
    "wasserstein": Entry("Distance moved (Wasserstein)", "How far the values moved on average, in the column's unit."),
    "chi2": Entry("Category shift (chi-squared)", "How unlikely this mix of categories is. It grows with the rows."),
    "l_infinity": Entry("Largest change of a share", "The most that one category's share moved, from 0 to 1."),
    "jensen_shannon": Entry("Distribution shift (Jensen-Shannon)", "0 is the same as the reference; 1 is no overlap."),
    "hellinger": Entry("Distribution shift (Hellinger)", "0 is the same as the reference; 1 is no overlap."),
    "psi": Entry("Population stability (PSI)", "How much the shares of the reference's bins changed. 0 is no change."),
    "reconstruction_error": Entry(
        "Reconstruction error", "How badly rows fit the way that the columns moved together in the reference."
    ),
    "domain_classifier": Entry(
        "Domain classifier", "How well a model tells these rows from the reference's. At 0.5 it cannot."
    ),
    "missing_rate": Entry("Missing values", "The share of rows that are null, NaN or infinite."),
    "unseen_rate": Entry("New categories", "The share of rows with a category that the reference lacks."),
    "out_of_range_rate": Entry("Values out of range", "The share of rows outside the reference's range."),
    "row_count": Entry("Row count", "The rows in each chunk, judged by the calendar and by the recent trend."),
    "label_coverage": Entry("Rows with a label", "The share of rows whose true outcome has arrived."),
    "segment_rows": Entry("Segment appeared or stopped", "The rows of a segment that is new, or that has gone."),
    "realized_performance": Entry("Realized performance", "Measured on the rows whose labels have arrived."),
    "estimated_performance": Entry("Estimated performance", "Worked out from the model's inputs and outputs alone."),
    "mean": Entry("Mean", "The average of the finite values."),
    "median": Entry("Median", "Half of the values are below it."),
    "std": Entry("Standard deviation", "How widely the values spread."),
    "sum": Entry("Sum", "The total of the finite values."),
    "far_rate": Entry("Far values", "The share of values far outside the reference's range, such as -999."),
    "zero_rate": Entry("Zeros", "The share of values that are 0."),
    "same_value_rate": Entry("One key or date repeated", "The share of rows that repeat the commonest value."),
    "repeat_rate": Entry("One value repeated", "The share that a single value has gained, as a default would."),
    "round_rate": Entry("Rounded values", "The share of values that are rounder than the reference's."),
    "extra_digits_rate": Entry("Extra decimals", "The share of values with more decimals than the column has."),
    "new_code_rate": Entry("New codes", "The share of whole-number codes that the reference lacks."),
    "magnitude": Entry("Typical size", "The geometric mean of the values' sizes. It jumps when the unit changes."),
    "level_share": Entry(
        "One category gained", "The largest gain of one category that is far beyond its usual swings."
    ),
    "association": Entry(
        "Tie to another column", "The rank correlation with the column that it follows most steadily."
    ),
    "lost_negatives_rate": Entry("Lost negatives", "The usual share of negative values, if none has come."),
    "lost_rate": Entry("Lost categories", "The reference's share of the categories that no longer come."),
    "word_shift": Entry("Words", "The strongest sign that some word or phrase is in more or fewer rows."),
    "text_length": Entry("Text length", "How far the distribution of lengths is from the reference's, from 0 to 1."),
    "script_shift": Entry("Writing system", "The change in the shares of Latin, Cyrillic, Han and other scripts."),
    "unknown_word_rate": Entry("Unknown words", "The share of texts that are mostly words which the reference lacks."),
    "empty_rate": Entry("Empty texts", "The share of texts that are empty."),
    "cut_off_rate": Entry("Cut-off texts", "The share of texts that end at one and the same length."),
    "embedding_shift": Entry("Shift of the whole", "How far the mean vector moved, in standard deviations."),
    "new_cluster": Entry("New cluster", "The evidence for a group of rows where the reference has few."),
    "zero_vector_rate": Entry("Zero vectors", "The share of vectors that are all zeros."),
    "malformed_rate": Entry("Malformed vectors", "The share of vectors with another length, or with missing items."),
    "vector_norm": Entry("Vector size", "The typical norm of the vectors."),
    "far_vector_rate": Entry("Foreign vectors", "The share outside the reference's space, as from another encoder."),
    "duplicate_rate": Entry(
        "Duplicate rows", "The share of rows that repeat another. A copy of an earlier chunk alerts too."
    ),
    "time_gap": Entry("Gap in time", "The usual share of rows in a stretch of the period that has none."),
    "time_coverage": Entry("Time covered", "The share of the period between its first row and its last."),
}
_MEASURES = {
    "roc_auc": Entry("AUROC", "How well the scores rank the classes: 1 is perfect, and 0.5 is chance."),
    "average_precision": Entry("Average precision", "Precision, averaged over every cut-off of the score."),
    "accuracy": Entry("Accuracy", "The share of predictions that are right."),
    "precision": Entry("Precision", "The share of positive predictions that are right."),
    "recall": Entry("Recall", "The share of positive rows that the model finds."),
    "specificity": Entry("Specificity", "The share of negative rows that the model calls negative."),
    "f1": Entry("F1", "Precision and recall in one number, from 0 to 1."),
    "confusion_matrix": Entry("Confusion matrix", "The rows with this true and this predicted class."),
    "business_value": Entry("Business value", "What the predictions are worth, by the monitor's matrix."),
    "bias": Entry("Bias", "The average error, in the target's unit. Above 0, predictions are too high."),
    "wape": Entry("Weighted relative error (WAPE)", "The sum of the errors' sizes, as a fraction of the target's sum."),
    "log_loss": Entry("Log loss", "How surprising the outcomes are, given the scores. Lower is better."),
    "brier_score": Entry("Brier score", "The mean squared gap between score and outcome. Lower is better."),
    "calibration_error": Entry("Calibration error", "How far the scores are from the real chances. Lower is better."),
    "ndcg": Entry("Ranking quality (NDCG)", "How near the order is to the best one, from 0 to 1."),
    "mrr": Entry("Reciprocal rank (MRR)", "1 if the first item is relevant, 1/2 if the second is, and so on."),
    "precision_at_k": Entry("Precision at k", "The share of the first k items that are relevant."),
    "recall_at_k": Entry("Recall at k", "The share of the relevant items that are among the first k."),
    "mae": Entry("Mean absolute error", "The average size of an error, in the target's unit."),
    "mape": Entry("Mean relative error (MAPE)", "The average size of an error, as a fraction of the target."),
    "mse": Entry("Mean squared error", "Large errors count far more than small ones."),
    "rmse": Entry("Root mean squared error", "In the target's unit. Large errors count more than small ones."),
    "msle": Entry("Mean squared log error", "The error in ratios, not in differences."),
    "rmsle": Entry("Root mean squared log error", "The error in ratios, not in differences."),
}
_INCIDENTS = {
    "missing_data": "No data arrived",
    "error": "Cannot score {}",
    "missing_rate": "Missing values in {}",
    "unseen_rate": "New categories in {}",
    "out_of_range_rate": "Values out of range in {}",
    "break": "Suspect values in {}",
    "drift": "Drift in {}",
    "segment": "Segment {} appeared or stopped",
}
_CHECKS = {"realized_performance", "estimated_performance", *MULTIVARIATE}


def is_check(name: str) -> bool:
    """Whether an error of this name is that of a check which reads many columns, and not a column's."""
    return name in _CHECKS


def incident_title(kind: str, *names: str) -> str:
    """Of one incident, or of several of one kind."""
    if kind == "error":
        names = tuple(describe(name).title.lower() if is_check(name) else name for name in names)
    if kind in _INCIDENTS:
        return _INCIDENTS[kind].format(listing(list(names)))
    name, title = names[0], describe(names[0]).title
    if name == "domain_classifier":
        return "Rows differ from the reference's"
    return f"{title} changed" if kind == "performance" else f"Unusual {title.lower() if name in _METRICS else title}"


def describe(metric: str) -> Entry:
    """For a metric such as `realized_roc_auc`."""
    if metric not in PERFORMANCE:
        return _METRICS.get(metric, Entry(metric))
    source, _, measure = metric.partition("_")
    title, meaning = describe_measure(measure)
    return Entry(f"{title} ({source})", meaning)


def describe_measure(measure: str) -> Entry:
    """For a measure of performance such as `roc_auc`, whether estimated or realized."""
    return _MEASURES.get(measure, Entry(measure))
