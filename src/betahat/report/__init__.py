"""Text, HTML, JSON and plots of results."""
