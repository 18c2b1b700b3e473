"""Per-phone measurements: positions, tract variables and gesture landmarks."""
