"""MAB-FDR: one A/B/n experiment after another, at levels set by an online FDR rule."""
