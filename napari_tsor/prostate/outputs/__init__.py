"""A slide's result as table rows, GeoJSON and pictures."""
