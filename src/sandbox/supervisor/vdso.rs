//! Makes a process ask the kernel for the time. Usually the vDSO answers, which is code that the kernel maps into every
//! program, static ones too. Its functions are overwritten with plain system calls, as a debugger sets a breakpoint.

use std::os::unix::fs::FileExt;

use elf::ElfBytes;
use elf::endian::AnyEndian;

use super::call::Call;

const MAX_IMAGE_BYTES: u64 = 64 << 10;
const FUNCTIONS: &[(&str, i64)] = &[
    ("clock_gettime", libc::SYS_clock_gettime),
    ("gettimeofday", libc::SYS_gettimeofday),
    #[cfg(target_arch = "x86_64")]
    ("time", libc::SYS_time),
];

/// `mov eax, NUMBER; syscall; ret`, or `bti c; mov x8, NUMBER; svc 0; ret`.
fn system_call(number: u32) -> Vec<u8> {
    if cfg!(target_arch = "x86_64") {
        [&[0xb8][..], &number.to_le_bytes(), &[0x0f, 0x05, 0xc3]].concat()
    } else {
        [0xd503_245f, 0xd280_0008 | number << 5, 0xd400_0001, 0xd65f_03c0].map(u32::to_le_bytes).concat()
    }
}

/// `None` if the kernel does not allow it.
pub fn bypass(call: &Call) -> Option<()> {
    let maps = std::fs::read(format!("/proc/{}/maps", call.thread)).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let Some(line) = maps.lines().find(|line| line.ends_with(" [vdso]") && !line.contains('/')) else {
        return Some(());
    };
    let mut bounds = line.split(['-', ' ']).map(|number| u64::from_str_radix(number, 16).ok());
    let (start, end, memory) = (bounds.next()??, bounds.next()??, call.memory().ok()?);
    let mut image = vec![0; end.checked_sub(start)?.min(MAX_IMAGE_BYTES) as usize];
    memory.read_exact_at(&mut image, start).ok()?;
    let (symbols, names) = ElfBytes::<AnyEndian>::minimal_parse(&image).ok()?.dynamic_symbol_table().ok()??;
    for symbol in symbols {
        let name = names.get(symbol.st_name as usize).ok()?;
        let name = name.strip_prefix("__vdso_").or(name.strip_prefix("__kernel_"));
        if let Some((_, number)) = FUNCTIONS.iter().find(|(function, _)| Some(*function) == name) {
            let code = system_call(*number as u32);
            // A function that is only a jump is followed by padding.
            let has_room =
                symbol.st_size >= code.len() as u64 || cfg!(target_arch = "x86_64") && symbol.st_value % 16 == 0;
            has_room.then(|| memory.write_all_at(&code, start.checked_add(symbol.st_value)?).ok())??;
        }
    }
    Some(())
}
