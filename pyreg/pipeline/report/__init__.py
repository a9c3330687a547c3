"""The HTML report: a module for each of its questions, and the page that joins them."""
