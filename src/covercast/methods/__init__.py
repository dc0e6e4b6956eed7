"""The engines. Each turns its options into a `Specification`, which one `Calibration` carries out."""
