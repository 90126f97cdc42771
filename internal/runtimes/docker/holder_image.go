package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/containerd/errdefs"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// No registry can have the holder's image. Its tag goes up whenever its contents change.
const (
	holderRepository = "skerry.invalid/holder"
	holderImage      = holderRepository + ":1"
	holderProgram    = "skerry-holder"
)

// sleeper is a Linux executable that waits for a signal, for ever. It is nil for an unknown GOARCH.
func sleeper(arch string) []byte {
	switch arch {
	case "amd64":
		return elf64(elf.EM_X86_64, []byte{
			0xb8, 34, 0, 0, 0, // mov eax, SYS_pause
			0x0f, 0x05, // syscall
			0xeb, 0xf7, // jmp to the start
		})
	case "arm64":
		return elf64(elf.EM_AARCH64, pack([]uint32{
			0xd2800000, 0xd2800001, 0xd2800002, 0xd2800003, // mov x0 to x3, 0
			0xd2800928, // mov x8, SYS_ppoll
			0xd4000001, // svc 0
			0x17fffffa, // b to the start
		}))
	case "arm":
		const eabi5 = 0x05000000
		return elf32(elf.EM_ARM, eabi5, pack([]uint32{
			0xe3a0701d, // mov r7, SYS_pause
			0xef000000, // svc 0
			0xeafffffc, // b to the start
		}))
	}
	return nil
}

// The whole file is one segment at loadAddress, which is a multiple of any size of page.
const loadAddress = 0x10000

func ident(class elf.Class) [elf.EI_NIDENT]byte {
	return [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(class), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)}
}

func elf64(machine elf.Machine, code []byte) []byte {
	const header, segment = 64, 56
	size := uint64(header + segment + len(code))
	return pack(elf.Header64{
		Ident: ident(elf.ELFCLASS64), Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Entry: loadAddress + header + segment, Phoff: header, Ehsize: header, Phentsize: segment, Phnum: 1,
	}, elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: loadAddress, Filesz: size, Memsz: size, Align: loadAddress}, code)
}

func elf32(machine elf.Machine, flags uint32, code []byte) []byte {
	const header, segment = 52, 32
	size := uint32(header + segment + len(code))
	return pack(elf.Header32{
		Ident: ident(elf.ELFCLASS32), Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT), Flags: flags,
		Entry: loadAddress + header + segment, Phoff: header, Ehsize: header, Phentsize: segment, Phnum: 1,
	}, elf.Prog32{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: loadAddress, Filesz: size, Memsz: size, Align: loadAddress}, code)
}

func pack(values ...any) (packed []byte) {
	for _, value := range values {
		packed, _ = binary.Append(packed, binary.LittleEndian, value) // each has a fixed size
	}
	return packed
}

type file struct {
	name string
	data []byte
}

func tarOf(files ...file) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, f := range files {
		_ = archive.WriteHeader(&tar.Header{Name: f.name, Mode: 0o555, Size: int64(len(f.data))}) // it is written to memory
		_, _ = archive.Write(f.data)
	}
	_ = archive.Close()
	return packed.Bytes()
}

// loading keeps the starts of this process from all loading the image at once.
var loading sync.Mutex

// loadHolderImage gives the image the same ID each time, so nodes that share an engine leave no copies.
func (r *Runtime) loadHolderImage(ctx context.Context) error {
	program := sleeper(runtime.GOARCH)
	if program == nil {
		return fmt.Errorf("%w on %s, but only on amd64, arm64 and arm", runtimes.ErrApart, runtime.GOARCH)
	}
	loading.Lock()
	defer loading.Unlock()
	if _, err := r.engine.ImageInspect(ctx, holderImage); !errdefs.IsNotFound(err) {
		return err
	}
	layer := tarOf(file{holderProgram, program})
	config := fmt.Appendf(nil, `{"architecture":%q,"os":"linux","created":"2026-01-01T00:00:00Z","config":{"Entrypoint":[%q]},"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
		runtime.GOARCH, "/"+holderProgram, sha256.Sum256(layer))
	manifest := fmt.Appendf(nil, `[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, holderImage)
	answer, err := r.engine.ImageLoad(ctx, bytes.NewReader(tarOf(file{"layer.tar", layer}, file{"config.json", config}, file{"manifest.json", manifest})))
	if err != nil {
		return err
	}
	defer func() { _ = answer.Body.Close() }()
	return followPull(answer.Body, func(int64, int64) {})
}

// RemoveHolderImage implements runtimes.Routable.
func (r *Runtime) RemoveHolderImage(ctx context.Context) (bool, error) {
	err := r.removeImage(ctx, holderImage)
	if err == nil || errdefs.IsNotFound(err) || errdefs.IsConflict(err) || errors.Is(err, runtimes.ErrImageInUse) {
		return err == nil, nil
	}
	return false, fmt.Errorf("remove image %s: %w", holderImage, plain(err))
}
