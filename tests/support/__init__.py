"""Fixtures, fakes and builders that several test modules share."""
