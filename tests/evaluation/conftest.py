from bucket_tools import local_bucket  # noqa: F401
