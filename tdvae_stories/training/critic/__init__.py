"""What the critic learns from: faults that are planted in clean stories."""
