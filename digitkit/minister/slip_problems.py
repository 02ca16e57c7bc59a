"""Why no digit can be given for a slip that could be opened."""

BLANK = "blank, or too faint to read"
SEVERAL = "holds several digits; give each a picture of its own"
TOO_WIDE = "too wide for one upright digit"
