"""From columns of outcomes to counts, moments and quantile sketches."""
