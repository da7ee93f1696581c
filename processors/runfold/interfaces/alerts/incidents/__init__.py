"""Alerts on incidents. They come of comparing what is open with what was sent, so no replay can repeat or lose one."""
