#!/bin/sh
# Asked for a version or a list, it shows one item, so that a tool goes on to use that.
case " ${0##*/} $* " in
*" --version "* | *" version "*) echo "${0##*/} version 1.0.0" ;;
" adb devices "*) printf 'List of devices attached\nemulator-5554\tdevice\n' ;;
*" simctl list "*"-j"*) echo '{"devices": {"com.apple.CoreSimulator.SimRuntime.iOS-17-0": [{"name": "iPhone 15",' \
  '"udid": "123E4567-E89B-42D3-A456-426614174000", "state": "Booted", "isAvailable": true}]}}' ;;
*" simctl list "*) printf '== Devices ==\n-- iOS 17.0 --\n    iPhone 15 (123E4567-E89B-42D3-A456-426614174000) (Booted)\n' ;;
*" get "*json*) echo '{"metadata": {"name": "web-1"}, "items": [{"metadata": {"name": "web-1", "namespace": "default"},' \
  '"spec": {"containers": [{"name": "web"}]}, "status": {"phase": "Running"}}]}' ;;
*" ps "*json* | *" ls "*json* | *" images "*json*)
  echo '{"ID": "4f2a7c1e5b4d", "Names": "web-1", "Name": "web-1", "Image": "web:1", "State": "running", "Status": "Up"}' ;;
*" list "*json* | *" inspect "*) echo '[{"id": "4f2a7c1e5b4d", "Id": "4f2a7c1e5b4d", "name": "web-1", "Name": "web-1"}]' ;;
*" ps "*" -q "* | *" ps -q "*) echo 4f2a7c1e5b4d ;;
*" ps "*--format* | *" get "*" name "*) echo web-1 ;;
*" ps "*) printf 'CONTAINER ID   IMAGE   STATUS   NAMES\n4f2a7c1e5b4d   web:1   Up       web-1\n' ;;
*" get "* | *" list "* | *" ls "* | *" devices "*) printf 'NAME    READY   STATUS\nweb-1   1/1     Running\n' ;;
esac
