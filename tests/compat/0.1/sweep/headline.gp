set terminal svg size 900,540 font 'sans-serif,14' background 'white' noenhanced
set title 'hbl_perf write-bw --size {size} --iters 4'
set ylabel 'Gb/s'
set label 'Simulated: latencies are assumed, not measured on a Gaudi, and host computation is not timed' at screen 0.5,0.025 center font ',11' textcolor 'gray40'
set bmargin 5.5
set border 3
set tics nomirror
set grid
set yrange [0:*]
set key outside right top Left reverse
set xlabel 'size'
set xrange [56.32:263.68]
set xtics ('256' 256, '64' 64) nomirror
unset mxtics
$line1 << END
64 0.31 0.31 0.31
256 1.23 1.23 1.23
END
plot $line1 with linespoints linewidth 2 pointtype 7 pointsize 0.6 title ''
