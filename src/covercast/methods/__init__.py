"""The engines. Each turns its options into a `Recipe`, and one `Calibration` carries any recipe out."""
