"""The rules that say how many weights one packed module holds."""
