"""Speed, growth and detection, side by side with other tools, in one run."""

import detection
import growth
import speed

if __name__ == "__main__":
    speed.measure(rounds=5)
    print()
    growth.measure()
    print()
    detection.measure()
