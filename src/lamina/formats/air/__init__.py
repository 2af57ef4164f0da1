"""AIR files: the graphs of Huawei's Graph Engine (GE), which ATC compiles for Ascend chips."""
