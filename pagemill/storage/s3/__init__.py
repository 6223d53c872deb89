"""The store for S3, or any server that speaks its protocol."""
