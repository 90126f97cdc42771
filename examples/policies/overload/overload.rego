package skerry.placement

# A node over these is a last resort. The first lowers a built-in threshold, and
# the second reads the label that examples/metriclabel.yaml writes.
thresholds["cpuPercent"] := 70

overloaded contains "monitor-mem is over 80" if to_number(input.node.labels["monitor-mem"]) > 80

# A node that is about to run out of memory is refused, even if the replica then stays pending.
deny contains "memory is over 97%" if input.node.load.memoryPercent > 97
