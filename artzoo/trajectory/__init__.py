"""The Trajectory type and its file formats."""

from artzoo.trajectory.base import Trajectory

__all__ = ["Trajectory"]
