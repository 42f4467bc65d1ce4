"""Times opsmith beside its peers, and says whether the speed targets are met.

`suites/` declares the cases. `race` has each of `contestants/` prepare a case, checks their
`agreement`, and takes their `timing` beside the memory `floor`. `report` prints the tables.
`gpu/` does the same on a GPU.
"""
