"""The day's list. `lister` judges each reading as it comes, and `daily` waits for the rest of the herd's."""
