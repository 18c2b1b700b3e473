"""The Weights & Biases dashboard."""

from typing import Any

from artzoo.core.constants import CHANNELS
from artzoo.core.errors import import_optional

PROJECT = "artzoo"
STEP_KEY = "trainer/global_step"
COMPARISON_KEY = "model_and_regime"  # in a run's config
TEST_TABLE_KEY = "test/scores"
SUMMARY_TITLES = {"best/val/cc": "Best validation CC", "test/cc": "Test CC"}
METRIC_TITLES = {"cc": "CC", "rmse": "RMSE (SD)"}


def build_workspace(entity: str, project: str = PROJECT) -> Any:
    """Build the workspace offline. Its `save` method publishes it."""
    api = import_optional("wandb_workspaces.workspaces", "dashboard")
    panels = import_optional("wandb_workspaces.reports.v2", "dashboard")

    def plot_lines(title: str, *keys: str) -> Any:
        return panels.LinePlot(title=title, x=STEP_KEY, y=list(keys))

    def plot_summaries(title: str, x: str, y: str) -> Any:
        return panels.ScatterPlot(
            title=title, x=panels.SummaryMetric(x), y=panels.SummaryMetric(y), log_x=True
        )

    sections = {
        "Comparison": [
            *(
                panels.BarPlot(
                    title=f"{title} by model and regime",
                    metrics=[key],
                    groupby=panels.Config(COMPARISON_KEY),
                    groupby_aggfunc="mean",
                    groupby_rangefunc="stddev",
                )
                for key, title in SUMMARY_TITLES.items()
            ),
            *(
                plot_summaries(f"{title} against latency (ms)", "latency_ms", key)
                for key, title in SUMMARY_TITLES.items()
            ),
            plot_summaries("Best validation CC against parameter count", "parameter_count", "best/val/cc"),
            panels.WeavePanelSummaryTable(table_name=TEST_TABLE_KEY),
        ],
        "Overall": [
            plot_lines("Training loss", "train/loss"),
            plot_lines("Validation loss", "val/loss"),
            plot_lines("Learning rate", "train/lr"),
            *(plot_lines(title, f"val/{metric}") for metric, title in METRIC_TITLES.items()),
        ],
        "Figures": [panels.MediaBrowser(media_keys=[key]) for key in ("val/trajectories", "val/attention")],
        **{
            f"{title} by articulator": [plot_lines(name, f"val/{metric}/channel/{name}") for name in CHANNELS]
            for metric, title in METRIC_TITLES.items()
        },
        "By speaker": [
            panels.LinePlot(title=title, x=STEP_KEY, metric_regex=f"^val/{metric}/speaker/")
            for metric, title in METRIC_TITLES.items()
        ],
    }
    return api.Workspace(
        entity=entity,
        project=project,
        name="artzoo",
        sections=[api.Section(name=name, panels=items, is_open=True) for name, items in sections.items()],
        runset_settings=api.RunsetSettings(groupby=[api.Metric("Group"), api.Metric("JobType")]),
    )
