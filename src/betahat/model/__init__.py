"""What every fitted model shares: prediction, intervals and its statistics."""
