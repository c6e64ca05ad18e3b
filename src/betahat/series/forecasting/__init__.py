"""The best forecast that can be made: several methods, weighed from rolling origins."""
