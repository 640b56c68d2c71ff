"""`make bench`: hexcast beside its peers. docs/performance.md gives the method.

This process stays small and imports no peer, since the kernel counts a parent's memory in its child's peak.
"""
