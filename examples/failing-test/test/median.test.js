import { median } from '../median.js';

function expectMedian(numbers, expected) {
  const actual = median(numbers);
  if (actual === expected) return;
  console.error(`FAIL: the median of ${numbers.join(', ')} is ${expected}, not ${actual}`);
  process.exitCode = 1;
}

expectMedian([9, 100, 20], 20);
expectMedian([1, 2, 4, 8], 3);
