"""Colours, sizes and labels shared by plots, videos and the HTML player."""

from artzoo.core.constants import SENSORS

LINE_COLOUR, CAPTION_COLOUR, BACKGROUND_COLOUR = "#33272a", "#6f6668", "#ffffff"
OVERLAY_COLOUR = "#1d3fbb"  # the second recording of a comparison
SKIN, TONGUE, VELUM, BONE, TOOTH = "#efd5c3", "#dc7f80", "#e8b3a8", "#d9d2c0", "#fbf6e6"
_SENSOR_PALETTE = ("#0072b2", "#3d9fd6", "#7a5195", "#d55e00", "#c99700", "#009e73")
SENSOR_COLOURS = dict(zip(SENSORS, _SENSOR_PALETTE, strict=True))
SENSOR_DESCRIPTIONS = {
    "UL": "upper lip",
    "LL": "lower lip",
    "Jaw": "at the lower front teeth",
    "TT": "tongue tip, about 1 cm behind the apex",
    "TB": "tongue body, under the hard palate",
    "TD": "tongue dorsum, under the soft palate",
}
LINE_WIDTH_MM, MARKER_RADIUS_MM = 0.5, 1.5
