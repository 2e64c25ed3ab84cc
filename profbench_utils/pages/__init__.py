"""What stands apart from the notebooks: the HTML report, the explorer, and the official harness's output."""
