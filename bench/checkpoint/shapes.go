package main

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const chunk = 1 << 20

var random = rand.New(rand.NewPCG(2027, 1))

// shape is a kind of working folder, and the ways in which it changes between saves.
type shape struct {
	name    string
	make    func(dir string) error
	changes []change
	// manyFiles keeps rclone from Blob, where it takes a request for each file and is never the best.
	manyFiles bool
}

type change struct {
	name  string
	apply func(dir string) error
}

func shapes(size int64, files int) []shape {
	return []shape{
		float32s(size),
		{name: "float64", make: fill(0, size, chunk, wave)},
		{name: "lammps", make: melt(size / 10)},
		{name: "sparse", make: fill(0, size, 32*chunk, gaussian)},
		texts(files),
		// The engine was not tuned on these.
		{name: "bfloat16", make: fill(0, size/3+12345, chunk, halves)},
		{name: "mixed", make: func(dir string) error {
			return cmp.Or(fill(0, size/8, chunk, particles)(dir), writeFiles(dir, files/20, 1, 600<<10, trajectory))
		}},
	}
}

func float32s(size int64) shape {
	return shape{name: "float32", make: fill(0, size, chunk, gaussian), changes: []change{
		{"5% changed", fill(chunk/3&^7, size-chunk, 20*chunk, gaussian)},
		{"5% appended", fill(size, size+size/20, chunk, gaussian)},
	}}
}

func texts(files int) shape {
	every := func(nth int) func(string) error {
		return func(dir string) error { return writeFiles(dir, files, nth, 16<<10, trajectory) }
	}
	return shape{name: "text", make: every(1), changes: []change{{"5% rewritten", every(20)}}, manyFiles: true}
}

// fill writes a chunk of one file at each step from start to end, and makes it at least that long.
func fill(start, end, step int64, generate func(p []byte, at int64) []byte) func(string) error {
	return func(dir string) error {
		file, err := os.OpenFile(filepath.Join(dir, "array"), os.O_WRONLY|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		if info, _ := file.Stat(); info.Size() < end {
			err = file.Truncate(end)
		}
		buffer := make([]byte, 0, 2*chunk)
		for at := start; at < end && err == nil; at += step {
			for buffer = buffer[:0]; len(buffer) < chunk; {
				buffer = generate(buffer, at+int64(len(buffer)))
			}
			_, err = file.WriteAt(buffer[:min(chunk, end-at)], at)
		}
		return cmp.Or(err, file.Close())
	}
}

// gaussian is like a model's weights.
func gaussian(p []byte, _ int64) []byte {
	return binary.LittleEndian.AppendUint32(p, math.Float32bits(float32(random.NormFloat64()/50)))
}

func halves(p []byte, _ int64) []byte {
	return binary.LittleEndian.AppendUint16(p, uint16(math.Float32bits(float32(random.NormFloat64()/50))>>16))
}

// wave is like a smooth field at full precision.
func wave(p []byte, at int64) []byte {
	x := float64(at / 8)
	return binary.LittleEndian.AppendUint64(p, math.Float64bits(290+17*math.Sin(x/61)*math.Cos(x/40009)))
}

// particles are records of 20 bytes: an id, a position and a kind.
func particles(p []byte, at int64) []byte {
	p = binary.LittleEndian.AppendUint32(p, uint32(at/20))
	for range 3 {
		p = binary.LittleEndian.AppendUint32(p, math.Float32bits(100*random.Float32()))
	}
	return binary.LittleEndian.AppendUint32(p, random.Uint32N(3))
}

func trajectory(p []byte, line int) []byte {
	return fmt.Appendf(p, "%d %.6f %.6f %.6f\n", line, random.NormFloat64(), random.NormFloat64(), random.NormFloat64())
}

func writeFiles(dir string, files, nth, longest int, line func([]byte, int) []byte) error {
	var text []byte
	for i := 0; i < files; i += nth {
		text = text[:0]
		for n, size := 0, 1024+random.IntN(longest-1024); len(text) < size; n++ {
			text = line(text, n)
		}
		folder := filepath.Join(dir, fmt.Sprint("part", i%97))
		if err := cmp.Or(os.MkdirAll(folder, 0o755), os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".txt")), text, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// melt has LAMMPS write a restart file of about the size, a few steps after a lattice starts to melt.
func melt(size int64) func(string) error {
	const atomsPerCell, bytesPerAtom = 4, 88
	cells := int(math.Cbrt(float64(size / atomsPerCell / bytesPerAtom)))
	return func(dir string) error {
		lmp := exec.Command("lmp", "-log", "none")
		lmp.Dir, lmp.Stdin = dir, strings.NewReader(fmt.Sprintf(`lattice fcc 0.85
region cube block 0 %[1]d 0 %[1]d 0 %[1]d
create_box 1 cube
create_atoms 1 box
mass 1 1
pair_style lj/cut 1.5
pair_coeff * * 1 1
velocity all create 2 2027
fix move all nve
run 3
write_restart melt.restart
`, cells))
		if output, err := lmp.CombinedOutput(); err != nil {
			return fmt.Errorf("lmp: %w: %s", err, output)
		}
		return nil
	}
}
