"""What each DVC stage and Prefect task does."""
