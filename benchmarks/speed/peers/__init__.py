"""What tickwise is measured against."""
