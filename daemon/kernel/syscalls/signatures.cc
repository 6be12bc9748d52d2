#include "daemon/kernel/syscalls/signatures.h"

namespace tracerd::inline kernel_syscalls {
namespace {

constexpr std::string_view kFiles = R"(
open path flags:open_flags mode:open_mode =fd
openat dirfd path flags:open_flags mode:open_mode =fd
openat2 dirfd path how:open_how size =fd
creat path mode =fd
close fd:closed_fd
close_range first:unsigned last:unsigned flags:hex
read fd buf:data_out count:size
write fd buf:data_in count:size
pread64 fd buf:data_out count:size offset:wide
pwrite64 fd buf:data_in count:size offset:wide
readv fd iov:vectors_out #iovcnt
writev fd iov:vectors_in #iovcnt
preadv fd iov:vectors_out #iovcnt offset:wide
pwritev fd iov:vectors_in #iovcnt offset:wide
preadv2 fd iov:vectors_out #iovcnt offset:long offset_high:long flags:hex
pwritev2 fd iov:vectors_in #iovcnt offset:long offset_high:long flags:hex
lseek fd offset:long whence
stat path statbuf:stat
lstat path statbuf:stat
fstat fd statbuf:stat
newfstatat dirfd path statbuf:stat flags:at_flags
statx dirfd path flags:at_flags mask:hex statxbuf:statx
statfs path buf:file_system; fstatfs fd buf:file_system
access path mode:access_mode
faccessat dirfd path mode:access_mode
faccessat2 dirfd path mode:access_mode flags:access_flags
ioctl fd request:ioctl_request *arg
fcntl fd cmd:fcntl_command arg:fcntl_argument
flock fd operation:flock_operation
fsync fd; fdatasync fd; syncfs fd; sync
sync_file_range fd offset:wide nbytes:wide flags:hex
truncate path length:long; ftruncate fd length:long
fallocate fd mode:hex offset:wide len:wide
fadvise64 fd offset:wide len:size advice:file_advice
readahead fd offset:wide count:size
getdents fd *dirp count:unsigned; getdents64 fd *dirp count:unsigned
getcwd path:text_out size
chdir path; fchdir fd; chroot path; pivot_root path put_old:path
rename path new_path:path
renameat dirfd path new_dirfd:dirfd new_path:path
renameat2 dirfd path new_dirfd:dirfd new_path:path flags:rename_flags
mkdir path mode; mkdirat dirfd path mode; rmdir path
mknod path mode:file_mode dev:hex; mknodat dirfd path mode:file_mode dev:hex
link path new_path:path
linkat dirfd path new_dirfd:dirfd new_path:path flags:at_flags
symlink path link_path:path; symlinkat path dirfd link_path:path
unlink path; unlinkat dirfd path flags:at_flags
readlink path buf:text_out size; readlinkat dirfd path buf:text_out size
chmod path mode; fchmod fd mode; fchmodat dirfd path mode; fchmodat2 dirfd path mode flags:at_flags
chown path #owner #group; lchown path #owner #group; fchown fd #owner #group
fchownat dirfd path #owner #group flags:at_flags
umask mask:mode =mode
utime path *times; utimes path *times; futimesat dirfd path *times
utimensat dirfd path times:file_times flags:at_flags
setxattr path name:string *value size flags:hex; lsetxattr path name:string *value size flags:hex
fsetxattr fd name:string *value size flags:hex
getxattr path name:string *value size; lgetxattr path name:string *value size
fgetxattr fd name:string *value size
listxattr path *list size; llistxattr path *list size; flistxattr fd *list size
removexattr path name:string; lremovexattr path name:string; fremovexattr fd name:string
setxattrat dirfd path flags:at_flags name:string *args size
getxattrat dirfd path flags:at_flags name:string *args size
listxattrat dirfd path flags:at_flags *list size; removexattrat dirfd path flags:at_flags name:string
file_getattr dirfd path *attr size flags:at_flags; file_setattr dirfd path *attr size flags:at_flags
dup fd =fd; dup2 fd new_fd:closed_fd =fd; dup3 fd new_fd:closed_fd flags:fd_flags =fd
pipe fds:fd_pair; pipe2 fds:fd_pair flags:fd_flags
sendfile out_fd:fd in_fd:fd *offset count:size
copy_file_range in_fd:fd *in_offset out_fd:fd *out_offset len:size flags:hex
splice in_fd:fd *in_offset out_fd:fd *out_offset len:size flags:hex
tee in_fd:fd out_fd:fd len:size flags:hex; vmsplice fd *iov count:size flags:hex
name_to_handle_at dirfd path *handle *mount_id flags:at_flags
open_by_handle_at dirfd *handle flags:open_flags =fd
memfd_create name:string flags:hex =fd; memfd_secret flags:hex =fd; cachestat fd *range *stat flags:hex
mount path target:path type:string flags:hex *data; umount2 path flags:hex
open_tree dirfd path flags:hex =fd; open_tree_attr dirfd path flags:hex *attr size =fd
move_mount dirfd path new_dirfd:dirfd new_path:path flags:hex
mount_setattr dirfd path flags:at_flags *attr size
fsopen name:string flags:hex =fd; fsconfig fd #cmd key:string *value #aux
fsmount fd flags:hex attributes:hex =fd; fspick dirfd path flags:hex =fd
swapon path flags:hex; swapoff path; acct path; uselib path
quotactl cmd:hex path #id *addr; quotactl_fd fd cmd:hex #id *addr
)";

constexpr std::string_view kWaiting = R"(
poll fds:poll_fds nfds:unsigned #timeout
ppoll fds:poll_fds nfds:unsigned timeout:time_left sigmask:signal_set sigsetsize:size
select #nfds readfds:fd_set writefds:fd_set exceptfds:fd_set timeout:timeval
pselect6 #nfds readfds:fd_set writefds:fd_set exceptfds:fd_set timeout:time_left *sigmask
epoll_create #size =fd; epoll_create1 flags:epoll_create_flags =fd
epoll_ctl epfd:fd op:epoll_operation fd event:epoll_event
epoll_wait epfd:fd events:epoll_events #maxevents #timeout
epoll_pwait epfd:fd events:epoll_events #maxevents #timeout sigmask:signal_set sigsetsize:size
epoll_pwait2 epfd:fd events:epoll_events #maxevents timeout:time64 sigmask:signal_set sigsetsize:size
eventfd count:unsigned =fd; eventfd2 count:unsigned flags:eventfd_flags =fd
timerfd_create clock flags:timerfd_flags =fd; timerfd_settime fd flags:hex *new *old; timerfd_gettime fd *value
inotify_init =fd; inotify_init1 flags:inotify_flags =fd; inotify_add_watch fd path mask:hex
inotify_rm_watch fd #wd; fanotify_init flags:hex event_flags:open_flags =fd
fanotify_mark fd flags:hex mask:wide dirfd path
io_uring_setup entries:unsigned *params =fd
io_uring_enter fd to_submit:unsigned min_complete:unsigned flags:hex *arg size
io_uring_register fd opcode:unsigned *arg count:unsigned
)";

constexpr std::string_view kNetwork = R"(
socket domain:family type:socket_type protocol =fd
socketpair domain:family type:socket_type protocol fds:fd_pair
bind fd addr:address_in #addrlen; connect fd addr:address_in #addrlen; listen fd #backlog
accept fd addr:address_out addrlen:int_out =fd
accept4 fd addr:address_out addrlen:int_out flags:socket_flags =fd
getsockname fd addr:address_out addrlen:int_out; getpeername fd addr:address_out addrlen:int_out
sendto fd buf:data_in len:size flags:message_flags addr:address_in #addrlen
recvfrom fd buf:data_out len:size flags:message_flags addr:address_out addrlen:int_out
sendmsg fd msg:message_in flags:message_flags; recvmsg fd msg:message_out flags:message_flags
sendmmsg fd msgvec:messages vlen:unsigned flags:message_flags
recvmmsg fd msgvec:messages_out vlen:unsigned flags:message_flags timeout:time_left
setsockopt fd level:socket_level optname:socket_option optval:option_in #optlen
getsockopt fd level:socket_level optname:socket_option optval:option_out optlen:int_out
shutdown fd how:shutdown_mode
)";

constexpr std::string_view kProcesses =
    R"(
execve path argv envp; execveat dirfd path argv envp flags:at_flags
fork; vfork; clone3 args:clone_arguments size
exit #status; exit_group #status
wait4 #pid wstatus:wait_status options:wait_options rusage:usage_out
waitid idtype:id_type #id infop:child_info_out options:wait_options rusage:usage_out
)"
#if defined(__x86_64__)
    "clone flags:clone_flags *stack *parent_tid *child_tid *tls";
#else
    "clone flags:clone_flags *stack *parent_tid *tls *child_tid";
#endif

constexpr std::string_view kKilling = R"(
kill #pid signal; tkill #tid signal; tgkill #pid #tid signal
rt_sigqueueinfo #pid signal *info; rt_tgsigqueueinfo #pid #tid signal *info
pidfd_send_signal fd signal *info flags:hex
)";

constexpr std::string_view kSignals = R"(
rt_sigaction signal act:signal_action oldact:signal_action_out sigsetsize:size
rt_sigprocmask how:mask_change set:changed_signal_set oldset:signal_set_out sigsetsize:size
rt_sigpending set:signal_set_out sigsetsize:size; rt_sigsuspend set:signal_set sigsetsize:size
rt_sigtimedwait set:signal_set *info timeout:time sigsetsize:size
rt_sigreturn; sigaltstack *ss *old_ss; pause
signalfd fd mask:signal_set size =fd; signalfd4 fd mask:signal_set size flags:signalfd_flags =fd
)";

constexpr std::string_view kMemory = R"(
mmap *addr length:size prot:protection flags:map_flags fd offset:hex =pointer
munmap *addr length:size; mprotect *addr length:size prot:protection; brk *addr =pointer
mremap *addr length:size new_length:size flags:remap_flags *new_addr =pointer
madvise *addr length:size advice:memory_advice; msync *addr length:size flags:hex
mlock *addr length:size; mlock2 *addr length:size flags:hex; munlock *addr length:size
mlockall flags:hex; munlockall; mincore *addr length:size *vec; mseal *addr length:size flags:hex
pkey_mprotect *addr length:size prot:protection #pkey; remap_file_pages; map_shadow_stack/3 =pointer
mbind; set_mempolicy; get_mempolicy; set_mempolicy_home_node; migrate_pages; move_pages
)";

constexpr std::string_view kIpc = R"(
shmget key:hex size flags:hex; shmat #id *addr flags:hex =pointer; shmdt *addr; shmctl #id #cmd *buf
semget key:hex #nsems flags:hex; semop #id *sops nsops:size; semctl #id #semnum #cmd *arg
semtimedop #id *sops nsops:size timeout:time
msgget key:hex flags:hex; msgsnd; msgrcv; msgctl #id #cmd *buf
)";

constexpr std::string_view kCredentials = R"(
getuid; geteuid; getgid; getegid; getresuid *ruid *euid *suid; getresgid *rgid *egid *sgid
setuid #uid; setgid #gid; setreuid #ruid #euid; setregid #rgid #egid; setfsuid #uid; setfsgid #gid
setresuid #ruid #euid #suid; setresgid #rgid #egid #sgid; getgroups #size *list; setgroups #size *list
capget *header *data; capset *header *data
prctl option:prctl_option arg2:hex arg3:hex arg4:hex arg5:hex
)";

constexpr std::string_view kClocks = R"(
clock_gettime clock tp:time_out; clock_getres clock res:time_out; clock_settime clock tp:time
clock_adjtime clock *buf; adjtimex *buf; gettimeofday *tv *tz; settimeofday *tv *tz; time *tloc
)";

constexpr std::string_view kOthers = R"(
futex *uaddr op:futex_operation val:unsigned timeout:futex_timeout uaddr2:futex_address val3:futex_mask
nanosleep duration:time_left *rem; clock_nanosleep clock flags:timer_flags duration:time_left *rem
alarm seconds:unsigned; getitimer #which *value; setitimer #which *new *old; times *buf
timer_create clock *event *id
getpid; getppid; gettid; getpgrp; getpgid #pid; setpgid #pid #pgid; getsid #pid; setsid
set_tid_address *tidptr; set_robust_list *head size; get_robust_list #pid *head *size
rseq *rseq len:hex flags:hex signature:hex; rseq_slice_yield; restart_syscall
arch_prctl code:arch_code *addr; personality persona:hex; uname buf:system_names
sysinfo *info
getrlimit resource limit:limit_out; setrlimit resource limit
prlimit64 #pid resource new_limit:limit64 old_limit:limit64_out; getrusage #who usage:usage_out
getpriority #which #who; setpriority #which #who #priority
sched_yield; sched_getaffinity #pid size *mask; sched_setaffinity #pid size *mask
sched_getparam #pid *param; sched_setparam #pid *param; sched_getscheduler #pid
sched_setscheduler #pid #policy *param; sched_get_priority_max #policy; sched_get_priority_min #policy
sched_rr_get_interval #pid *interval
getrandom buf:data_out size flags:random_flags; membarrier #cmd flags:hex #cpu
unshare flags:clone_flags; setns fd type:clone_flags; ptrace #request #pid *addr *data
pidfd_open #pid flags:hex =fd; pidfd_getfd fd #target_fd flags:hex =fd
process_mrelease fd flags:hex
seccomp operation:unsigned flags:hex *args; bpf #cmd *attr size:unsigned; userfaultfd flags:fd_flags =fd
perf_event_open *attr #pid #cpu group_fd:fd flags:hex =fd
mq_open name:string flags:open_flags mode:open_mode *attr =fd; mq_unlink name:string
add_key type:string description:string *payload size #keyring
request_key type:string description:string *info #keyring
finit_module fd parameters:string flags:hex; delete_module name:string flags:hex
)";

// The counts that Linux 6.1 does not declare: calls that are newer, that only x86 has, or that no
// kernel implements.
constexpr std::string_view kUndeclared = R"(
futex_wake/4; futex_wait/6; futex_requeue/4; statmount/4; listmount/4; listns/4
lsm_get_self_attr/4; lsm_set_self_attr/4; lsm_list_modules/3; uretprobe; uprobe
iopl/1; modify_ldt/3; set_thread_area/1; get_thread_area/1
_sysctl/1; create_module/2; get_kernel_syms/1; query_module/5; nfsservctl/3; lookup_dcookie/3
getpmsg/5; putpmsg/5; afs_syscall/5; tuxcall/3; security/3; vserver/5; epoll_ctl_old/4; epoll_wait_old/4
)";

constexpr SignatureGroup kGroups[] = {{"", kFiles},
                                      {"desc", kWaiting},
                                      {"net", kNetwork},
                                      {"process", kProcesses},
                                      {"process signal", kKilling},
                                      {"signal", kSignals},
                                      {"memory", kMemory},
                                      {"ipc", kIpc},
                                      {"creds", kCredentials},
                                      {"clock", kClocks},
                                      {"", kOthers},
                                      {"", kUndeclared}};

constexpr std::string_view kI386 = R"(
clone flags:clone_flags *stack *parent_tid *tls *child_tid
mmap *args =pointer; select *args
mmap2 ~mmap *addr length:size prot:protection flags:map_flags fd offset:pages =pointer
_llseek ~lseek fd offset:wide_high_first *result whence
_newselect ~select; ugetrlimit ~getrlimit; fcntl64 ~fcntl; sendfile64 ~sendfile
waitpid ~wait4 #pid wstatus:wait_status options:wait_options
stat path *statbuf; lstat path *statbuf; fstat fd *statbuf
oldstat ~stat path *statbuf; oldlstat ~lstat path *statbuf; oldfstat ~fstat fd *statbuf
stat64 ~stat; lstat64 ~lstat; fstat64 ~fstat; fstatat64 ~newfstatat
statfs64 ~statfs path size *buf; fstatfs64 ~fstatfs fd size *buf
truncate64 ~truncate path length:wide; ftruncate64 ~ftruncate fd length:wide
fadvise64_64 ~fadvise64 fd offset:wide len:wide advice:file_advice
umount ~umount2 path; readdir ~getdents; olduname ~uname; oldolduname ~uname
send ~sendto fd buf:data_in len:size flags:message_flags
recv ~recvfrom fd buf:data_out len:size flags:message_flags
chown32 ~chown; lchown32 ~lchown; fchown32 ~fchown; getgroups32 ~getgroups; setgroups32 ~setgroups
getuid32 ~getuid; geteuid32 ~geteuid; getgid32 ~getgid; getegid32 ~getegid
setuid32 ~setuid; setgid32 ~setgid; setreuid32 ~setreuid; setregid32 ~setregid
setfsuid32 ~setfsuid; setfsgid32 ~setfsgid; setresuid32 ~setresuid; setresgid32 ~setresgid
getresuid32 ~getresuid; getresgid32 ~getresgid
clock_gettime64 ~clock_gettime; clock_settime64 ~clock_settime; clock_adjtime64 ~clock_adjtime
clock_getres_time64 ~clock_getres; clock_nanosleep_time64 ~clock_nanosleep; futex_time64 ~futex
timer_gettime64 ~timer_gettime; timer_settime64 ~timer_settime; utimensat_time64 ~utimensat
timerfd_gettime64 ~timerfd_gettime; timerfd_settime64 ~timerfd_settime
pselect6_time64 ~pselect6; ppoll_time64 ~ppoll; io_pgetevents_time64 ~io_pgetevents
recvmmsg_time64 ~recvmmsg; semtimedop_time64 ~semtimedop; rt_sigtimedwait_time64 ~rt_sigtimedwait
mq_timedsend_time64 ~mq_timedsend; mq_timedreceive_time64 ~mq_timedreceive
sched_rr_get_interval_time64 ~sched_rr_get_interval
signal signal *handler; sigaction signal *act *oldact; sigprocmask how:mask_change *set *oldset
sigpending *set; sigsuspend/3; sigreturn
nice #increment; stime *time; bdflush/2; vm86/2; vm86old/1; idle
break; stty/2; gtty/2; ftime; prof; lock; mpx; ulimit/2; profil/4
)";

}  // namespace

std::span<const SignatureGroup> CommonSignatures() { return kGroups; }
std::string_view I386Signatures() { return kI386; }

}  // namespace tracerd::inline kernel_syscalls
