"""Results as HTML: self-contained pages, and views for notebooks. Users' text stays text."""
