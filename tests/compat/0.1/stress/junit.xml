<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="hblsim stress" tests="4" failures="0" errors="0" skipped="0">
    <properties><property name="campaign" value="hblsim 0.1.0 stress --seeds 1-4"/></properties>
    <testcase classname="stress.gaudi2" name="seed-1"/>
    <testcase classname="stress.gaudi3" name="seed-2"/>
    <testcase classname="stress.gaudi2" name="seed-3"/>
    <testcase classname="stress.gaudi3" name="seed-4"/>
  </testsuite>
</testsuites>
