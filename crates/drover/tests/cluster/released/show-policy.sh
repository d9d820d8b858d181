#!/bin/sh
# The same, for what format 3 added.
export TZ=UTC
sacctmgr -P show account withcoord format=account,description,coordinators
sacctmgr -P show association format=id,account,user,parentname,share,grptres,maxjobs,qos
sacctmgr -P show qos format=name,priority,maxtresperuser,flags,preempt,gracetime
sacctmgr -P show wckey
sacctmgr -P show transactions start=2020-01-01 format=time,action,actor
scontrol show reservation
strigger --get
