"""What torch.save writes, read without torch and without running the pickle."""
