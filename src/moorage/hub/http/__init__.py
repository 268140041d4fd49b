"""The controller's HTTP server: the placing API, the page at /view, health and metrics."""
