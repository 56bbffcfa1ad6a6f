"""Running jobs in a worker process: progress, cancelling and errors."""
