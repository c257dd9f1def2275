"""Converts directories, archives and downloads to the stored sets that training reads."""
