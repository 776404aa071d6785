"""Makes a plug-in for `hblsim --rtl` of a design that runs under cocotb.

docs/reference/bridge.md is the manual.
"""
