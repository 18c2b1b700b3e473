"""Scores of predicted against measured trajectories, and their statistics."""

from artzoo.metrics.score_table import ScoreTable, flatten_intervals, score_utterance

__all__ = ["ScoreTable", "flatten_intervals", "score_utterance"]
