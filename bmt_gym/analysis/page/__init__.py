"""An analysis as one self-contained page."""
