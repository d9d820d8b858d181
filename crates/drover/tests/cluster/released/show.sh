#!/bin/sh
# What must read the same in every later release.
export TZ=UTC
sacct -aDP -S 2020-01-01 -s CD,F,RQ -E 2100-01-01 \
  -o JobID,JobName,UID,State,ExitCode,Submit,Start,End,NodeList,AllocTRES,MaxRSS,TotalCPU,Comment
squeue -a -t PD -S i -o '%i|%j|%r|%E|%l|%m|%V'
sinfo -R -o '%N|%E'
sinfo -o '%P|%l|%N|%c|%m|%f|%G'
