#!/bin/sh
# Stands in for a simulator: it takes x and y, and prints Himmelblau's function last.
echo "simulating x=$1 y=$2"
awk -v x="$1" -v y="$2" 'BEGIN { printf "%.17g\n", (x*x + y - 11)^2 + (x + y*y - 7)^2 }'
