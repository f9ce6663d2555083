"""Observers that record what a run did. The checkers, beside them, judge it.

Events tell too little for most of them, so a recorder may add steps of its own to a copy of the
kernel's blocks. A run that asks for nothing thus executes nothing more.
"""
