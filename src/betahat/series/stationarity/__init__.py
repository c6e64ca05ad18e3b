"""Tests for unit roots, breaks and cointegration."""
