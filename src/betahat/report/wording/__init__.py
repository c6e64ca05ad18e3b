"""The decisions of an analysis in sentences. Nothing here decides anything."""
